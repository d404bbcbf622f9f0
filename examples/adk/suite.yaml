agent: agent.py:answer
cases:
  - name: delegates company questions to the researcher
    prompt: Who founded Nimbus Labs?
    checks:
      - tool_call: research
      - tool_call: {name: search, agent: research}
      - reply_contains: Okonkwo
      - max_cost: 0.02

  - name: answers small talk without any tool
    prompt: Hello! How are you today?
    checks: [no_tool_calls]
