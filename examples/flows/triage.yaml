kind: handoff
name: triage
description: Passes the question or report in the prompt to whoever can best answer it.
entry: desk
max_hops: 3

nodes:
  - id: desk
    system_prompt: You sort questions and reports about this project. Pass each on, with its exact words.

  - id: usage
    system_prompt: You explain how to use this project. Check the docs against the code, and name the files that you read.

  - id: bugs
    system_prompt: You find why this project fails. Give the cause with its file and line, and the smallest fix.

  - id: security
    system_prompt: You judge reported flaws. Trace the input through the code, then give the severity and the fix.

edges:
  - {from: desk, to: usage, description: It asks how to do something}
  - {from: desk, to: bugs, description: It reports a crash or a wrong result}
  - {from: desk, to: security, description: It reports a leak or a way past a check}
  - {from: usage, to: bugs, description: The code does not do what the docs say}
  - {from: bugs, to: security, description: An attacker could use the bug}
