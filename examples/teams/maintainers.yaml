description: Works out how to make a change to this project, and what it would put at risk.

budget:
  max_iterations: 20
  timeout_secs: 1200

members:
  - name: architect
    persona: software_architect
    description: Finds where a change belongs, and what else it touches
  - name: tester
    persona: test_engineer
    description: Designs the tests that a change needs
  - name: review
    team: reviewers
    description: Reviews existing code for defects and security flaws
  - name: writer
    persona: technical_writer
    description: Finds the docs that a change makes untrue
    instructions: Lead with the recommendation, and keep to one page.

planner: architect
synthesizer: writer

options:
  max_concurrency: 3
