kind: dag
name: review
description: Reviews a folder for defects, security flaws and missing tests, and ranks what it finds.

parameters:
  path:
    type: string
    description: The folder to review, within the workspace
    default: .
  findings:
    type: integer
    description: The most findings to report
    default: 10

tasks:
  - id: survey
    specialist: researcher
    mandate: List the source files under {{ path }} that matter most, and say in a line what each does.
    expected_output: At most 15 paths, each with its purpose

  - id: defects
    specialist: code_quality
    depends_on: [survey]
    mandate: Read the files in the survey, and find the cases that they get wrong.

  - id: security
    specialist: security_auditor
    depends_on: [survey]
    mandate: Follow outside input through the files in the survey, and find where it does harm.

  - id: tests
    specialist: test_engineer
    depends_on: [survey]
    mandate: Compare the files in the survey with their tests, and find behaviour that no test covers.

  - id: report
    specialist: technical_writer
    depends_on: [defects, security, tests]
    mandate: Merge the three reviews of {{ path }}. Check each finding against its file, and drop repeats.
    expected_output: At most {{ findings }} findings, the worst first, each with its file, line and fix
