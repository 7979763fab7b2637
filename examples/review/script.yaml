# A scripted stand-in for a model. The tool calls really run, and {{result...}}
# is filled from what they return. The format is in docs/models.md.
scripts:
  - when: vulnerabilities
    replies:
      - delay: 400ms
        tool_calls: [{name: file_grep, arguments: {pattern: WithValidMethods, path: token}}]
      - delay: 400ms
        tool_calls:
          - name: team_bb_publish
            arguments: {key: algorithm-check, value: "{{result.matches}}"}
      - delay: 400ms
        content: |
          Scripted, not a model's opinion. Where tokens are held to one signing algorithm:
          {{result.matches}}

  - when: error handling
    replies:
      - delay: 400ms
        tool_calls: [{name: file_tree, arguments: {path: token}}]
      - delay: 400ms
        tool_calls: [{name: file_read, arguments: {path: token/key.go, offset: 23, limit: 12}}]
      - delay: 400ms
        content: |
          Scripted, not a model's opinion. Lines {{result.start_line}} to {{result.end_line}} of {{result.path}}, read through the gateway:
          {{result.content}}
