{{/* The controller's ports, which its flags, its pod, its Services and its NetworkPolicy must agree on. */}}

{{/*
The ports for HTTP, HTTPS and the probes, as YAML. Behind a load balancer that ends TLS,
containerPort.https equals containerPort.http. The name `https` then leads to the plain listener,
and the TLS listener keeps its usual port.
*/}}
{{- define "lodesman.controller.listeners" -}}
{{- $controller := .Values.controller -}}
{{- $ports := $controller.containerPort -}}
{{- $admin := without (list (int $ports.healthz) (int $controller.metrics.port)) 0 10254 | uniq -}}
{{- if gt (len $admin) 1 -}}
{{- fail "the probes and the metrics share a port, so controller.containerPort.healthz and controller.metrics.port must be equal" -}}
{{- end -}}
http: {{ $ports.http }}
https: {{ ternary (get ($controller.extraArgs | default dict) "https-port" | default 443) $ports.https (eq (int $ports.https) (int $ports.http)) }}
healthz: {{ first $admin | default 10254 }}
{{- end -}}

{{/* The ports of the TCP and UDP services, as a YAML list in the form of a container's. */}}
{{- define "lodesman.controller.streamPorts" -}}
{{- range $protocol, $services := pick .Values "tcp" "udp" }}
{{- range $port, $_ := $services }}
- name: {{ list $.Values.portNamePrefix $port $protocol | compact | join "-" }}
  containerPort: {{ $port }}
  protocol: {{ upper $protocol }}
{{- end }}
{{- end }}
{{- end -}}

{{/* All ports of the container, as a YAML list. */}}
{{- define "lodesman.controller.ports" -}}
{{- $controller := .Values.controller -}}
{{- $host := $controller.hostPort | default dict -}}
{{- $ports := list -}}
{{- range $name, $number := $controller.containerPort -}}
{{- $port := dict "name" $name "containerPort" $number -}}
{{- if eq $name "healthz" -}}
{{- $_ := set $port "containerPort" (include "lodesman.controller.listeners" $ | fromYaml).healthz -}}
{{- else if $host.enabled -}}
{{- $_ := set $port "hostPort" (get ($host.ports | default dict) $name | default $number) -}}
{{- end -}}
{{- /* Server-side apply refuses a container that lists one number twice. */ -}}
{{- if or $host.enabled (eq (include "lodesman.controller.portName" (list $ $name)) $name) -}}
{{- $ports = append $ports $port -}}
{{- end -}}
{{- end -}}
{{- range include "lodesman.controller.streamPorts" . | fromYamlArray -}}
{{- if $host.enabled }}{{ $_ := set . "hostPort" .containerPort }}{{ end -}}
{{- $ports = append $ports . -}}
{{- end -}}
{{- if $controller.admissionWebhooks.enabled -}}
{{- $ports = append $ports (dict "name" "webhook" "containerPort" $controller.admissionWebhooks.port) -}}
{{- end -}}
{{- toYaml $ports -}}
{{- end -}}

{{/* (list $ NAME): the name under which the container lists that port. */}}
{{- define "lodesman.controller.portName" -}}
{{- $ports := (first .).Values.controller.containerPort -}}
{{- ternary "http" (last .) (and (eq (last .) "https") (eq (int $ports.https) (int $ports.http))) -}}
{{- end -}}

{{/* (list $ PORT): a Service's targetPort. A name that no container has would get no endpoints. */}}
{{- define "lodesman.controller.targetPort" -}}
{{- $controller := (first .).Values.controller -}}
{{- $port := toString (last .) -}}
{{- $names := keys $controller.containerPort -}}
{{- range $controller.extraContainers }}{{ range .ports }}{{ $names = append $names .name }}{{ end }}{{ end -}}
{{- if not (or (has $port $names) (regexMatch "^[0-9]+$" $port)) -}}
{{- fail (printf "the Service's targetPorts name %s, so add it to controller.containerPort" $port) -}}
{{- end -}}
{{- include "lodesman.controller.portName" (list (first .) $port) -}}
{{- end -}}

{{/* The lowest port that the controller listens on, if binding it is a privilege. Otherwise nothing. */}}
{{- define "lodesman.controller.privilegedPort" -}}
{{- $lowest := (include "lodesman.controller.listeners" . | fromYaml).https -}}
{{- range include "lodesman.controller.ports" . | fromYamlArray }}{{ $lowest = min $lowest .containerPort }}{{ end -}}
{{- if lt $lowest 1024 }}{{ $lowest }}{{ end -}}
{{- end -}}
