apiVersion: apps/v1
kind: Deployment
metadata:
  name: sqa-tail
spec:
  template:
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: sqa-tail, app.kubernetes.io/component: tail}
