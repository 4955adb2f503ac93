# Stand-ins for the PodGroup definitions of scheduler-plugins and Volcano, with the fields that Allot reads and writes.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
  annotations: {api-approved.kubernetes.io: "unapproved, for tests"}
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                minMember: {type: integer}
            status:
              type: object
              properties:
                phase: {type: string}
                running: {type: integer}
                succeeded: {type: integer}
                failed: {type: integer}
---
# This one has no status subresource, as in older releases.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.volcano.sh
spec:
  group: scheduling.volcano.sh
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                minMember: {type: integer}
                minTaskMember: {type: object, additionalProperties: {type: integer}}
                queue: {type: string, default: default}
            status:
              type: object
              properties:
                phase: {type: string}
                running: {type: integer}
                succeeded: {type: integer}
                failed: {type: integer}
