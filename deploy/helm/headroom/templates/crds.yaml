{{- /*
Templates, because Helm never upgrades what is in crds/. Their annotations keep them, and so every
policy, through an uninstall. An upgrade with --reuse-values leaves installCrds unset.
*/}}
{{- if ne (toString .Values.installCrds) "false" }}
{{- range .Files.Get "files/crds.yaml" | splitList "\n---\n" | rest }}
{{- $existing := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (fromYaml .).metadata.name }}
{{- $marks := dig "metadata" "annotations" dict $existing }}
{{- $owner := print (get $marks "meta.helm.sh/release-namespace") "/" (get $marks "meta.helm.sh/release-name") }}
{{- /* Only one release can own them, and a second one uses the first's. */}}
{{- if or (not $existing) (eq $owner (print $.Release.Namespace "/" $.Release.Name)) }}
---
{{ . }}
{{- end }}
{{- end }}
{{- end }}
