# Outside the overlays: the Secret goes in before them, and `kubectl delete -k` must not take it.
apiVersion: v1
kind: Namespace
metadata:
  name: sqa-tail
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
