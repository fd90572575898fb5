{{/* The controller's names, and the facts about it that several of its objects depend on. */}}

{{/* The name of the Deployment or DaemonSet, and of its Service and ConfigMap. */}}
{{- define "lodesman.controller.name" -}}
{{- include "lodesman.name" (list . (.Values.controller.name | default "controller")) -}}
{{- end -}}

{{/* controller.serviceAccount as YAML, completed from the place where ingress-nginx's chart has it. */}}
{{- define "lodesman.controller.accountValues" -}}
{{- $own := .Values.controller.serviceAccount | default dict -}}
{{- $other := .Values.serviceAccount | default dict -}}
{{- range $switch := list "create" "automountServiceAccountToken" }}
{{ $switch }}: {{ and (include "lodesman.isOn" (get $own $switch)) (include "lodesman.isOn" (get $other $switch)) | default false }}
{{- end }}
name: {{ $own.name | default $other.name | default "" | quote }}
annotations: {{ merge dict ($own.annotations | default dict) ($other.annotations | default dict) | toJson }}
{{- end -}}

{{- define "lodesman.controller.account" -}}
{{- with include "lodesman.controller.accountValues" . | fromYaml -}}
{{- if .create -}}
{{- .name | default (include "lodesman.controller.name" $) -}}
{{- else -}}
{{- required "controller.serviceAccount.name is needed when the chart does not create the account" .name -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- define "lodesman.controller.lease" -}}
{{- .Values.controller.electionID | default (include "lodesman.name" (list . "leader")) -}}
{{- end -}}

{{/* (list $ TEXT): TEXT with the namespace that the kubelet would put in place of $(POD_NAMESPACE). */}}
{{- define "lodesman.controller.inNamespace" -}}
{{- include "lodesman.given" (last .) | replace "$(POD_NAMESPACE)" (include "lodesman.namespace" (first .)) -}}
{{- end -}}

{{/* The one namespace that is served, or nothing. */}}
{{- define "lodesman.controller.scope" -}}
{{- with .Values.controller.scope -}}
{{- if .enabled }}{{ include "lodesman.controller.inNamespace" (list $ (.namespace | default "$(POD_NAMESPACE)")) }}{{ end -}}
{{- end -}}
{{- end -}}

{{- define "lodesman.controller.isDaemonSet" -}}
{{- if eq (toString .Values.controller.kind) "DaemonSet" }}true{{ end -}}
{{- end -}}

{{/* Not empty if a replica takes ports of its node, so that a node has room for only one. */}}
{{- define "lodesman.controller.usesHostPorts" -}}
{{- if or .Values.controller.hostNetwork (.Values.controller.hostPort).enabled }}true{{ end -}}
{{- end -}}

{{/* With host ports, a second replica would stay Pending in a cluster of one node. */}}
{{- define "lodesman.controller.replicas" -}}
{{- include "lodesman.given" .Values.controller.replicaCount | default (ternary 2 1 (empty (include "lodesman.controller.usesHostPorts" .))) -}}
{{- end -}}

{{/* Not empty unless update-status is false, in any of Go's spellings. */}}
{{- define "lodesman.controller.updatesStatus" -}}
{{- if not (has (get (.Values.controller.extraArgs | default dict) "update-status" | toString | lower) (list "false" "f" "0")) }}true{{ end -}}
{{- end -}}

{{/* Not empty if the controller reads the Ingresses' address. A Gateway that shares it shows it too. */}}
{{- define "lodesman.controller.readsAddress" -}}
{{- or (include "lodesman.controller.updatesStatus" .) (include "lodesman.gateway.enabled" .) -}}
{{- end -}}

{{/* The names of the Services that are made for clients, as YAML under `external` and `internal`. */}}
{{- define "lodesman.controller.services" -}}
{{- with .Values.controller.service -}}
{{- if and .enabled (include "lodesman.isOn" (.external).enabled) }}
external: {{ include "lodesman.controller.name" $ }}
{{- end }}
{{- if and .enabled (.internal).enabled }}
internal: {{ include "lodesman.name" (list $ (printf "%s-internal" ($.Values.controller.name | default "controller"))) }}
{{- end }}
{{- end -}}
{{- end -}}

{{/* NAMESPACE/NAME of the Service that has the Ingresses' address, or nothing. */}}
{{- define "lodesman.controller.published" -}}
{{- $services := include "lodesman.controller.services" . | fromYaml -}}
{{- with .Values.controller -}}
{{- if and .publishService.enabled (include "lodesman.controller.readsAddress" $) (not (get (.extraArgs | default dict) "publish-status-address")) -}}
{{- if .publishService.pathOverride -}}
{{- include "lodesman.controller.inNamespace" (list $ .publishService.pathOverride) -}}
{{- else if $services -}}
{{- include "lodesman.namespace" $ }}/{{ $services.external | default $services.internal -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* The keys of the controller's ConfigMap that name the chart's ConfigMaps of headers, as YAML. */}}
{{- define "lodesman.controller.headerMaps" -}}
{{- range $key, $headers := dict "add-headers" .Values.controller.addHeaders "proxy-set-headers" .Values.controller.proxySetHeaders }}
{{- if $headers }}
{{ $key }}: {{ include "lodesman.namespace" $ }}/{{ include "lodesman.name" (list $ $key) }}
{{- end }}
{{- end }}
{{- end -}}
