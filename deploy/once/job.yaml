apiVersion: batch/v1
kind: Job
metadata:
  name: sqa-tail-once
  labels: {app.kubernetes.io/name: sqa-tail, app.kubernetes.io/component: once}
spec: {}  # the CronJob's, with arguments.yaml
