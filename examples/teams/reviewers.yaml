description: Reviews the code that it is pointed at for defects and security flaws.

budget:
  max_iterations: 15

members:
  - name: quality
    persona: code_quality
    description: Finds defects, and code that is hard to change
  - name: security
    persona: security_auditor
    description: Finds flaws that an attacker could use

plan:
  - {id: defects, member: quality, task: Review the code that the objective names for defects.}
  - {id: flaws, member: security, task: Review the code that the objective names for security flaws.}
