apiVersion: v1
kind: Namespace
metadata:
  name: navra
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# Teammates' pods, and nothing else: whoever may create a pod in a namespace can
# have it mount any Secret there.
apiVersion: v1
kind: Namespace
metadata:
  name: navra-agents
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
