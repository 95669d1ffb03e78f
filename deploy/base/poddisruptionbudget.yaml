apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sqa-tail
spec:
  # Not minAvailable, which would block a node's drain when there is one replica.
  maxUnavailable: 1
  # Every replica is unready while the source is down. That must not block a drain either.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: sqa-tail, app.kubernetes.io/component: tail}
