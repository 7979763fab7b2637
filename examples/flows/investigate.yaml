kind: dag
name: investigate
description: Traces the failure in the prompt to its cause, and drafts a fix once the operator approves.

tasks:
  - id: theories
    specialist: debugger
    generates_tasks: true
    mandate: |
      This failure was reported: {{ prompt }}

      Find the code involved, and think of up to four causes. Plan one task to prove or rule out each,
      naming the files to read. Give each to debugger, test_engineer or security_auditor.
    expected_output: Only a JSON list of tasks, each with "id", "member" and "task"

  - id: diagnosis
    specialist: debugger
    depends_on: [theories]
    mandate: Weigh the evidence for each theory, and name the cause.
    expected_output: The cause with its file and line, then what was ruled out

  - id: fix
    specialist: software_developer
    depends_on: [diagnosis]
    approval_required: true
    mandate: Draft the smallest fix for the cause, and a test that fails without it.
    expected_output: The cause in a sentence, then a patch
