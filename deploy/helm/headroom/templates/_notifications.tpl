{{/* The address comes from a Secret, since whoever knows Slack's can post to the channel. */}}
{{- define "headroom.notifyEnv" -}}
{{- $values := .Values.notifications | default dict }}
{{- with $values.secretName }}
{{- $format := $values.format | default "json" -}}
- name: HEADROOM_NOTIFY_URL
  valueFrom:
    secretKeyRef: {name: {{ quote . }}, key: url}
- name: HEADROOM_NOTIFY_SIGNING_KEY
  valueFrom:
    secretKeyRef: {name: {{ quote . }}, key: signingKey, optional: {{ eq $format "slack" }}}
- {name: HEADROOM_NOTIFY_FORMAT, value: {{ $format }}}
{{- with $values.types }}
- {name: HEADROOM_NOTIFY_TYPES, value: {{ join "," . | quote }}}
{{- end }}
{{- with $values.installation }}
- {name: HEADROOM_NOTIFY_INSTALLATION, value: {{ quote . }}}
{{- end }}
{{- end }}
{{- end }}
