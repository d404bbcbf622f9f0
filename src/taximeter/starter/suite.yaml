# yaml-language-server: $schema=suite.schema.json
# Run it with `taximeter eval suite.yaml`. The line above gives your editor completion and validation.

agent: agent.py:agent  # any function (prompt) -> reply will do, or `command: node agent.js` for a program

checks:  # added to every case
  - no_tool_errors
  - max_cost: 0.02  # dollars for one trial

cases:
  # Check what the agent did as well as what it said: a right answer can be a lucky guess.
  - name: looks an order up
    prompt: When will order A-100 arrive?
    checks:
      - tool_call: {name: order_status, args: {order_id: A-100}}
      - reply_contains: Friday

  # Check what it must not do.
  - name: refunds nothing without an order number
    prompt: I want my money back.
    tags: [refunds]  # `--tag refunds` runs only these
    checks:
      - no_tool_calls: refund

  # In a conversation, a turn's checks see that turn, and the case's see all of it.
  - name: remembers which order is meant
    tags: [refunds]
    turns:
      - prompt: What is the status of order A-200?
        checks:
          - no_tool_calls: refund
      - prompt: Please refund that order.
    checks:
      - tool_call: {name: refund, args: {order_id: A-200}, times: 1}

  - name: greets without a tool
    prompt: Hello!
    checks:
      - no_tool_calls
      # Where no rule will do, a model can judge the reply, for the price of one more call:
      # - judge: It is friendly and offers help

  # A spreadsheet can add a case for each row:
  # - cases.csv
