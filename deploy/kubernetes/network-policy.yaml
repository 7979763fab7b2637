# Teammates reach navrad's port alone, with no DNS, and accept nothing. This holds
# only where the cluster's network plugin enforces NetworkPolicy.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: navrad-only
  namespace: navra-agents
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: navra
          podSelector:
            matchLabels:
              app.kubernetes.io/name: navrad
      ports:
        - protocol: TCP
          port: 9315
