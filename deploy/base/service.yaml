apiVersion: v1
kind: Service
metadata:
  name: sqa-tail
spec:
  clusterIP: None
  # An unready tail's metrics say why it is unready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: sqa-tail, app.kubernetes.io/component: tail}
  ports:
    - {name: http, port: 9464, targetPort: http}
