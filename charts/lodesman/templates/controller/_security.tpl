{{/*
The security contexts of the controller's pod and container.

The controller is not root, and still binds ports under 1024. In the pod's own network, a sysctl
makes those ports ordinary. The node's network allows no such sysctl, so there the container keeps
the capability NET_BIND_SERVICE, which the image's binary is marked to receive.
*/}}

{{/*
The default user, as YAML, if it must be set on our container instead of the pod. Containers that
users add then run as their images say, which some of them need.
*/}}
{{- define "lodesman.controller.containerUser" -}}
{{- with .Values.controller -}}
{{- if and (or .extraContainers .extraInitContainers) (eq (int (.podSecurityContext).runAsUser) 65532) -}}
{{- pick .podSecurityContext "runAsNonRoot" "runAsUser" "runAsGroup" | toYaml -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- define "lodesman.controller.podSecurityContext" -}}
{{- $controller := .Values.controller -}}
{{- $context := deepCopy ($controller.podSecurityContext | default dict) -}}
{{- range include "lodesman.controller.containerUser" . | fromYaml | keys }}{{ $_ := unset $context . }}{{ end -}}
{{- $sysctls := include "lodesman.strings" $controller.sysctls | fromYaml -}}
{{- $start := "net.ipv4.ip_unprivileged_port_start" -}}
{{- $port := include "lodesman.controller.privilegedPort" . -}}
{{- if and $port (not $controller.hostNetwork) (not (hasKey $sysctls $start)) (not (contains $start (toJson $context))) -}}
{{- $_ := set $sysctls $start $port -}}
{{- end -}}
{{- range $name, $value := $sysctls -}}
{{- $_ := set $context "sysctls" (append ($context.sysctls | default list) (dict "name" $name "value" $value)) -}}
{{- end -}}
{{- toYaml $context -}}
{{- end -}}

{{- define "lodesman.controller.containerSecurityContext" -}}
{{- $controller := .Values.controller -}}
{{- $context := include "lodesman.controller.containerUser" . | fromYaml -}}
{{- range list (include "lodesman.imageSecurity" $controller.image | fromYaml) $controller.containerSecurityContext -}}
{{- range $key, $value := . }}{{ $_ := set $context $key $value }}{{ end -}}
{{- end -}}
{{- if and $controller.hostNetwork (include "lodesman.controller.privilegedPort" .) -}}
{{- $capabilities := deepCopy ($context.capabilities | default dict) -}}
{{- $added := append ($capabilities.add | default list) "NET_BIND_SERVICE" | uniq -}}
{{- $_ := set $context "capabilities" (set $capabilities "add" $added) -}}
{{- end -}}
{{- toYaml $context -}}
{{- end -}}
