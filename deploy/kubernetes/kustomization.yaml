# kubectl apply -k deploy/kubernetes. docs/kubernetes.md shows an overlay for your own cluster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - rbac.yaml
  - network-policy.yaml
  - navrad.yaml
configMapGenerator:
  - name: navrad
    namespace: navra
    files:
      - config.toml
