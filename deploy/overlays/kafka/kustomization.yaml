apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sqa-tail
resources:
  - ../../base
replicas:
  # They share the partitions. Replicas beyond the number of partitions stand by.
  - {name: sqa-tail, count: 2}
patches:
  - path: spread.yaml
configMapGenerator:
  - name: sqa-tail-settings
    files: [sqa.yaml]  # list your contract here too
  - name: sqa-tail-variables
    behavior: merge
    literals:
      - KAFKA_BROKERS=kafka.kafka.svc:9092
      - KAFKA_TOPIC=snappy.activations
