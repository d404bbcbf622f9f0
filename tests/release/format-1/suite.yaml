version: 1
agent: agent.py:agent
price_as: claude-haiku-4-5
checks: [no_tool_errors]
cases:
  - name: looks the stock up
    prompt: How many mugs are left?
    tags: [stock]
    checks:
      - tool_call: {name: stock, args: {item: {matches: mug}}}
      - reply_number: 17
      - max_cost: 0.01
  - name: says please
    known_failing: true
    turns:
      - prompt: How many hats are left?
        checks: [{reply_contains: please}]
