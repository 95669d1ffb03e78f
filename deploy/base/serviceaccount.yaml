# It has no role. Put image pull secrets and a cloud identity for S3 here.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sqa-tail
automountServiceAccountToken: false
