apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: sqa-tail
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: sqa-tail}
  endpoints:
    - port: http
      path: /metrics
      interval: 30s
      # The rules select on the tail's own environment, sut and scenario labels.
      honorLabels: true
