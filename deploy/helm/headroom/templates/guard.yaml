{{- /* ValidatingAdmissionPolicy is there from Kubernetes 1.30. An upgrade with --reuse-values leaves deleteGuard unset. */}}
{{- if and (ne (toString .Values.deleteGuard) "false") .Values.replaceStatefulSets (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
{{- $name := print "headroom-delete-guard-" .Release.Namespace }}
# Pausing an operator does not stop a reconcile that has begun. The Prometheus operator then finds a
# StatefulSet of another size, and deletes it with its pods. So Headroom creates the new set with a
# mark in place of the operator's own annotation, and this policy refuses to delete a marked set.
# The operator overwrites the mark with its first update, which can succeed only at the new size.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "headroom.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, DELETE]
        resources: [statefulsets]
  validations:
    # The garbage collector and the namespace controller act on a delete that someone meant.
    - expression: >-
        request.operation != 'DELETE'
        || !has(oldObject.metadata.annotations)
        || !oldObject.metadata.annotations.exists(key, oldObject.metadata.annotations[key] == 'headroom.io/awaiting-operator')
        || (has(request.options.propagationPolicy) && request.options.propagationPolicy == 'Orphan')
        || request.userInfo.username in [
          'system:kube-controller-manager',
          'system:serviceaccount:kube-system:generic-garbage-collector',
          'system:serviceaccount:kube-system:namespace-controller']
      reason: Forbidden
      message: >-
        Headroom has replaced this StatefulSet, and its operator has yet to update it. To delete it with its
        pods all the same, first remove the annotation whose value is headroom.io/awaiting-operator
    # Headroom sends this as a dry run, to see that the policy is in force.
    - expression: >-
        request.operation != 'CREATE'
        || !has(object.metadata.annotations)
        || !('headroom.io/guard-probe' in object.metadata.annotations)
      reason: Forbidden
      message: the annotation headroom.io/guard-probe is for Headroom's dry runs
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "headroom.labels" . | nindent 4 }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
  {{- with include "headroom.namespaces" . }}
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ splitList "," . | toJson }}}
  {{- end }}
{{- end }}
