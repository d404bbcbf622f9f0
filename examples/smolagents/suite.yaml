agent: agent.py:with_tool_calls
cases:
  - name: delegates company questions to the researcher
    prompt: Who founded Nimbus Labs?
    checks:
      - tool_call: research
      - tool_call: {name: search, agent: research}
      - reply_contains: Okonkwo
      - max_cost: 0.05

  - name: answers small talk without the researcher
    prompt: Hello! How are you today?
    checks: [{no_tool_calls: research}]  # this agent gives its answer through a tool, `final_answer`
