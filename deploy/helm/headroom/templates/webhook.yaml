{{- if (.Values.webhook).enabled }}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- fail (print "webhook.enabled needs Kubernetes 1.30, whose match conditions keep other updates from the webhook; this is " .Capabilities.KubeVersion.Version) }}
{{- end }}
{{- $owners := include "headroom.webhookOwners" . | fromJson }}
{{- $ownerRules := list (include "headroom.webhookRule" (list "apps" "statefulsets" "CREATE" "UPDATE") | fromJson) }}
{{- range $owners }}
{{- $ownerRules = append $ownerRules (include "headroom.webhookRule" (list .group (.resource | default "*") "CREATE" "UPDATE") | fromJson) }}
{{- end }}
{{- $ownerRules = uniq $ownerRules }}
apiVersion: v1
kind: Service
metadata:
  {{- include "headroom.metadata" (list . "headroom-webhook") | nindent 2 }}
  {{- with include "headroom.webhookServiceAnnotations" . }}
  annotations:
    {{- nindent 4 . }}
  {{- end }}
spec:
  selector:
    {{- include "headroom.selector" "server" | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook, appProtocol: https}
---
# Headroom reads this object to learn where it can count on the webhook. It finds it by the label
# app.kubernetes.io/name, and the webhook for a kind by the name KIND.GROUP.sizes.headroom.io.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "headroom.webhookConfiguration" . | quote }}
  labels:
    {{- include "headroom.labels" . | nindent 4 }}
  {{- with include "headroom.webhookAnnotations" . }}
  annotations:
    {{- nindent 4 . }}
  {{- end }}
webhooks:
  # A new StatefulSet, or an annotation that someone has written. It stands first, because it would
  # otherwise be called again for the annotation that the others add.
  {{- include "headroom.webhook" (dict "root" . "name" "requests" "failurePolicy" "Ignore" "timeout" 5 "rules" $ownerRules "when" `
request.kind.kind == 'StatefulSet' && has(object.metadata.ownerReferences) ? false
: request.kind.kind == 'StatefulSet' && request.operation == 'CREATE' ? has(object.spec.volumeClaimTemplates)
: ['headroom.io/wanted-size', 'headroom.io/wanted-by'].exists(key, object.metadata.?annotations[?key].hasValue()
  && (request.operation == 'CREATE' || object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]))`) }}

  # A claim that could be a new replica's.
  {{- $rule := include "headroom.webhookRule" (list "" "persistentvolumeclaims" "CREATE") | fromJson }}
  {{- include "headroom.webhook" (dict "root" . "name" "new-claims" "failurePolicy" "Ignore" "timeout" 2 "rules" (list $rule) "when"
    "object.metadata.?name.orValue('').matches('-[0-9]+(-|$)')") }}

  # Kubernetes refuses the next two anyway. While Headroom is down the answer is a 500 in place of the
  # 422 on which a forcing tool deletes the object. An unknown operator gets the 422 that it expects.
  {{- $rule = include "headroom.webhookRule" (list "apps" "statefulsets" "UPDATE") | fromJson }}
  {{- $changes := include "headroom.sizeChanges" (dict "compare" "!=" "path" "spec.volumeClaimTemplates[metadata.name={name}].spec.resources.requests.storage") }}
  {{- $known := printf "!has(oldObject.metadata.ownerReferences) || oldObject.metadata.ownerReferences.exists(owner, (owner.kind + '.' + owner.apiVersion.split('/')[0]).lowerAscii() in %s)" (keys $owners | sortAlpha | toJson) }}
  {{- include "headroom.webhook" (dict "root" . "name" "statefulset.apps.sizes" "failurePolicy" "Fail" "timeout" 10 "rules" (list $rule) "when"
    (printf "(%s)\n&& %s" $known $changes)) }}
  {{- $rule = include "headroom.webhookRule" (list "" "persistentvolumeclaims" "UPDATE") | fromJson }}
  {{- $changes = include "headroom.sizeChanges" (dict "compare" "<" "path" "spec.resources.requests.storage") }}
  {{- if semverCompare ">=1.32.0-0" .Capabilities.KubeVersion.Version }}
  {{- /* From this version on, a lower request that is still above the capacity takes back a resize. */}}
  {{- $changes = print $changes "\n&& !quantity(object.spec.resources.requests.storage).isGreaterThan(quantity(oldObject.?status.?capacity.?storage.orValue('0')))" }}
  {{- end }}
  {{- include "headroom.webhook" (dict "root" . "name" "persistentvolumeclaim.core.sizes" "failurePolicy" "Fail" "timeout" 10 "rules" (list $rule) "when" $changes) }}

  # An operator's resource fails closed, unless its operator takes no harm from a smaller size.
  {{- range $name, $owner := $owners }}
  {{- $compare := has .procedure (list "pause-and-replace" "claims-only") | ternary "!=" "<" }}
  {{- $terms := list }}
  {{- range $volume := .volumes }}
  {{- range .size }}
  {{- $terms = append $terms (include "headroom.sizeChanges" (dict "path" . "compare" $compare "default" $volume.default_size)) }}
  {{- end }}
  {{- end }}
  {{- $rule := include "headroom.webhookRule" (list .group (.resource | default "*") "UPDATE") | fromJson }}
  {{- $policy := eq .procedure "claims-then-resource" | ternary "Ignore" "Fail" }}
  {{- include "headroom.webhook" (dict "root" $ "name" (print $name ".sizes") "failurePolicy" $policy "timeout" 10 "rules" (list $rule) "when"
    (printf "request.kind.kind.lowerAscii() == '%s' && (\n%s)" (lower .kind) (join "\n|| " $terms))) }}
  {{- end }}
{{- if eq .Values.auth.mode "kubernetes" }}
{{- $name := print "headroom-wanted-by-" .Release.Namespace }}
---
# The webhook cannot tell the API server from another caller, so its signature alone is not enough.
# This policy needs no Headroom, and sees the object as it is stored.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "headroom.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules: {{ toJson $ownerRules }}
  matchConditions:
    - name: not-by-headroom
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:headroom'
    - name: writes-who-asked
      expression: >-
        object.metadata.?annotations[?'headroom.io/wanted-by'].orValue('').startsWith(request.kind.kind.lowerAscii() + ' ')
        && (request.operation == 'CREATE' || ['headroom.io/wanted-by', 'headroom.io/wanted-size'].exists(key,
        object.metadata.?annotations[?key].hasValue() && object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]))
  validations:
    - expression: authorizer.group('headroom.io').resource('plans').namespace(request.namespace).check('create').allowed()
      reason: Forbidden
      message: only those who may create plans.headroom.io can write the annotation headroom.io/wanted-by, or a wanted size beside it; leave both out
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
  matchResources:
    namespaceSelector: {{ include "headroom.webhookNamespaces" . }}
{{- end }}
---
# All that `helm uninstall` prints is the names of what it keeps, so this name is the warning.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "headroom.metadata" (list . "headroom-read-me.without-the-webhook-a-deploy-with-an-old-size-fails-or-deletes-pods") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
data:
  README: |
    {{- include "headroom.withoutWebhook" . | nindent 4 }}
{{- end }}
