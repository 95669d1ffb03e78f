# One sweep, now. It is outside the overlays because a Job cannot be updated, and would run again
# at an apply once it had been removed.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sqa-tail
resources:
  - ../overlays/kafka  # the overlay that you deploy
  - job.yaml
  - arguments.yaml
replacements:
  - source: {kind: CronJob, fieldPath: spec.jobTemplate.spec}
    targets:
      - select: {kind: Job}
        fieldPaths: [spec]
  - source: {kind: Arguments, fieldPath: args}
    targets:
      - select: {kind: Job}
        fieldPaths: [spec.template.spec.containers.0.args]
