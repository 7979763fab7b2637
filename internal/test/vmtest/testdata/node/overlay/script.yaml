# A scripted stand-in for a model. The tool calls really run.
scripts:
  - when: inner
    replies:
      - content: From the model
  - when: Say goodbye
    replies:
      - tool_calls: [{name: exec_run, arguments: {command: [sh, -c, "echo Farewell >greeting.txt"]}}]
      - content: Done.

  # The failed check prints this.
  - when: Farewell
    replies:
      - tool_calls: [{name: exec_run, arguments: {command: [sh, -c, "echo Goodbye >greeting.txt"]}}]
      - content: Done.

  - when: read
    replies:
      - tool_calls: [{name: file_read, arguments: {path: greeting.txt}}]
      - content: "{{result.content}}"

  - when: shout
    replies:
      - tool_calls: [{name: exec_run, arguments: {command: [sh, -c, "tr a-z A-Z <greeting.txt >shout.txt; id -u; cat /sys/fs/cgroup/memory.max"]}}]
      - content: "{{result.stdout}}{{result.stderr}}"

  - when: hog
    replies:
      - tool_calls: [{name: exec_run, arguments: {command: [dd, if=/dev/zero, of=/dev/null, bs=256M, count=1]}}]
      - content: "{{result}}"

  # It waits for the test, and then prints what it left in the pod's memory.
  - when: linger
    replies:
      - tool_calls: [{name: exec_run, arguments: {command: [sh, -c, "cat /proc/sys/kernel/random/uuid >>/tmp/mark"]}}]
      - tool_calls: [{name: exec_run, arguments: {command: [sh, -c, "touch /tmp/lingers; until test -e /tmp/go; do sleep 2; done; echo once >>log"], timeout_secs: 600}}]
      - tool_calls: [{name: exec_run, arguments: {command: [cat, /tmp/mark, log]}}]
      - content: "{{result.stdout}}"
