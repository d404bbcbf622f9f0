agent: taximeter.demo:agent
cases:
  - name: uses the calculator for arithmetic
    prompt: What is 6 * 7?
    checks:
      - tool_call: calculator
      - reply_contains: "42"
  - name: delegates company questions to the researcher
    prompt: Who founded Nimbus Labs?
    checks:
      - tool_call: research
      - reply_contains: Okonkwo
  - name: answers small talk without any tool
    prompt: Hello! How are you today?
    checks:
      - no_tool_calls
