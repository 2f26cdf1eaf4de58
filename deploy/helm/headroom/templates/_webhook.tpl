{{/* The built-in owners and those of the value "owners", as JSON by "kind.group". */}}
{{- define "headroom.webhookOwners" -}}
{{- $own := .Values.owners | default "owners: []" | fromYaml }}
{{- if $own.Error }}
{{- fail (print "the value owners is not YAML: " $own.Error) }}
{{- end }}
{{- $owners := dict }}
{{- range concat (.Files.Get "files/owners.yaml" | fromYaml).owners ($own.owners | default list) }}
{{- $_ := set $owners (printf "%s.%s" .kind .group | lower) . }}
{{- end }}
{{- toJson $owners }}
{{- end }}

{{/*
A CEL expression: whether an update changes the size at a path of the owners file.
Takes a dict: path, compare (such as "<", with the new size on its left), and default, for an old object without a size.
It must never fail, since under failurePolicy Fail that would refuse an update which changes no size.
*/}}
{{- define "headroom.sizeChanges" -}}
{{- $new := "object" }}
{{- $old := "oldObject" }}
{{- $text := "" }}
{{- $close := "" }}
{{- range $depth, $segment := regexFindAll "[^.\\[]+(\\[[^\\]]*\\])?" .path -1 }}
{{- $parts := trimSuffix "]" $segment | splitList "[" }}
{{- $new = printf "%s[?'%s']" $new (first $parts) }}
{{- $old = printf "%s[?'%s']" $old (first $parts) }}
{{- with rest $parts }}
{{- $pick := first . | splitList "=" }}
{{- $key := first $pick | splitList "." | join "'][?'" | printf "[?'%s']" }}
{{- $items := "dyn(dyn(%[1]s.orValue(null)) == null ? [] : dyn(%[1]s.value())).exists(%[2]s, " }}
{{- $text = print $text (printf $items $new (print "new" $depth)) (printf $items $old (print "old" $depth)) }}
{{- $new = print "new" $depth }}
{{- $old = print "old" $depth }}
{{- $text = printf "%s%s%s == %s%s && " $text $new $key $old $key }}
{{- if not (last $pick | hasPrefix "{") }}
{{- $text = printf "%sstring(%s%s.orValue('')) == '%s' && " $text $new $key (last $pick) }}
{{- end }}
{{- $close = print $close "))" }}
{{- end }}
{{- end }}
{{- $text }}[dyn({{ $new }}.orValue(''))].exists(applied, [dyn({{ $old }}.orValue('{{ .default | default "" }}'))].exists(live,
  [applied, live].all(size, (type(size) == string || type(size) == int) && isQuantity(string(size)))
  && quantity(string(applied)).compareTo(quantity(string(live))) {{ .compare }} 0)){{ $close }}
{{- end }}

{{/* The selector of the namespaces in which the webhook applies, as JSON. */}}
{{- define "headroom.webhookNamespaces" -}}
{{- $selector := deepCopy (.Values.webhook.namespaceSelector | default dict) }}
{{- $name := "kubernetes.io/metadata.name" }}
{{- $terms := append ($selector.matchExpressions | default list) (dict "key" $name "operator" "NotIn" "values" (list .Release.Namespace "kube-system")) }}
{{- with .Values.namespaces }}
{{- $terms = append $terms (dict "key" $name "operator" "In" "values" .) }}
{{- end }}
{{- set $selector "matchExpressions" $terms | toJson }}
{{- end }}

{{/* One webhook. Takes a dict: root, name, failurePolicy, timeout, rules, and when, a CEL expression. */}}
{{- define "headroom.webhook" }}
{{- $namespace := .root.Release.Namespace }}
  - name: {{ .name }}.headroom.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ .failurePolicy }}
    timeoutSeconds: {{ .timeout }}
    clientConfig:
      service: {name: headroom-webhook, namespace: {{ quote $namespace }}, path: /admit, port: 443}
      {{- include "headroom.webhookCaBundle" .root | nindent 6 }}
    namespaceSelector: {{ include "headroom.webhookNamespaces" .root }}
    rules: {{ toJson .rules }}
    matchConditions:
      - name: not-by-headroom
        expression: request.userInfo.username != 'system:serviceaccount:{{ $namespace }}:headroom'
      - name: not-shrinking-on-purpose
        expression: object.metadata.?annotations[?'headroom.io/allow-shrink'].orValue('') != 'true'
      - name: about-a-size
        expression: |-
          {{- trim .when | nindent 10 }}
{{- end }}

{{/* Takes a group, a resource and operations, and gives a rule as JSON. */}}
{{- define "headroom.webhookRule" -}}
{{ dict "apiGroups" (slice . 0 1) "apiVersions" (list "*") "resources" (slice . 1 2) "operations" (slice . 2) "scope" "Namespaced" | toJson }}
{{- end }}

{{- define "headroom.withoutWebhook" -}}
Without the webhook, a source that still holds a smaller size than its volume has is no longer harmless.
At its next deploy:

  - helm upgrade, helm rollback, kubectl apply and a sync fail on the StatefulSet or the claim.
  - Flux with force deletes the StatefulSet with its pods, or the claim with its data.
  - The Prometheus operator deletes the pods, and under whenDeleted: Delete the claims.
  - RabbitMQ's operator and Strimzi stop reconciling.

The same goes for a larger size in the source of an owner that Headroom has left alone.
Before the next deploy, set each size in its source to the one in the live object.
While Headroom is installed, `kubectl headroom drift -A --without-webhook` lists the sizes to change.
{{- end }}
