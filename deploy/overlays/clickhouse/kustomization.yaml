apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sqa-tail
resources:
  - ../../base
replicas:
  # Pollers do not share the work: a second one would verify and count everything again.
  - {name: sqa-tail, count: 1}
configMapGenerator:
  - name: sqa-tail-settings
    files: [sqa.yaml]  # list your contract here too
