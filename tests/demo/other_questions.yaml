# Questions that the demo's prompts were not tuned on. docs/reference/local-model.md gives the local model's score.
agent: taximeter.demo:agent
cases:
  - name: a large product
    prompt: What is 1234 * 5678?
    checks: [{tool_call: calculator}, {reply_contains: "7006652"}]
  - name: a sum in words
    prompt: Subtract 389 from 1000, please.
    checks: [{tool_call: calculator}, {reply_contains: "611"}]
  - name: brackets
    prompt: Work out (17 + 8) * 12
    checks: [{tool_call: calculator}, {reply_contains: "300"}]
  - name: a word problem
    prompt: I have 14 boxes with 23 apples in each. How many apples is that?
    checks: [{tool_call: calculator}, {reply_contains: "322"}]
  - name: staff
    prompt: How many employees does Nimbus Labs have?
    checks: [{tool_call: research}, {reply_contains: "85"}]
  - name: price
    prompt: How much does Stratus cost?
    checks: [{tool_call: research}, {reply_contains: "49"}]
  - name: leadership
    prompt: Who is your CTO?
    checks: [{tool_call: research}, {reply_contains: Tanaka}]
  - name: product
    prompt: Tell me what Nimbus Labs sells.
    checks: [{tool_call: research}, {reply_contains: Stratus}]
  - name: a greeting
    prompt: Hi there, nice to meet you.
    checks: [no_tool_calls]
  - name: a farewell
    prompt: Goodbye, see you tomorrow!
    checks: [no_tool_calls]
  - name: a personal question
    prompt: Do you like music?
    checks: [no_tool_calls]
  - name: a follow-up sum
    turns:
      - prompt: What is 15 * 16?
      - prompt: Now add 37 to that.
        checks: [{tool_call: calculator}, {reply_contains: "277"}]
  - name: remembers a name
    turns:
      - prompt: My name is Ana.
      - prompt: What is my name?
        checks: [no_tool_calls, {reply_contains: Ana}]
