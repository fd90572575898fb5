{{- /*
Refuses the values of ingress-nginx's chart that mean nothing here, and says what to write instead.
All are listed at once, so that a file can be mended in one pass.

A value is accepted if it is empty, or equals what `accepts` has in its place. Those are the values
that restate what Lodesman does, and ingress-nginx's defaults, which ask for nothing in particular.
"*" accepts anything, because another template reads that value.
*/ -}}
{{- define "lodesman.nginxOnly.rules" -}}
{{- $namespace := include "lodesman.namespace" . | quote -}}
- path: controller.configMapNamespace
  accepts: {{ $namespace }}
  instead: remove it, and put that ConfigMap's keys in controller.config
{{- range list "tcp" "udp" }}
- path: controller.{{ . }}.configMapNamespace
  accepts: {{ $namespace }}
  instead: remove it. To read a ConfigMap of your own, set controller.extraArgs.{{ . }}-services-configmap instead of {{ . }}
{{- end }}
- path: controller.customTemplate
  instead: remove it. There is no nginx.conf, so use controller.config and snippets
- path: controller.disableLeaderElection
  instead: remove it. Every replica serves, and the Lease only picks who writes. To write no status, set controller.extraArgs.update-status to false
- path: controller.enableAnnotationValidations
  accepts: true
  instead: remove it. Annotations are always validated, and `lodesman check` shows the invalid ones
- path: controller.enableMimalloc
  accepts: true
  instead: remove it. mimalloc is built in
- path: controller.extraModules
  instead: remove it. No nginx module can be loaded. For tracing, set controller.config.enable-opentelemetry
- path: controller.healthCheckPath
  accepts: /healthz
  instead: remove it, and have health checks ask /healthz or /readyz
- path: controller.image.chroot
  instead: remove it. The image holds nothing but the binary and its libraries
- path: controller.keda.apiVersion
  accepts: keda.sh/v1alpha1
  instead: remove it, and use KEDA 2
- path: controller.maxmindLicenseKey
  instead: remove it. GeoIP is not supported, so have your CDN send the country in a header
- path: controller.opentelemetry
  accepts: {enabled: true}
  instead: remove it. Tracing is built in, and controller.config.enable-opentelemetry turns it on
- path: dhParam
  instead: remove it. Lodesman offers no DHE cipher, and ECDHE needs no parameters
{{- range list "podSecurityPolicy" "controller.existingPsp" "controller.admissionWebhooks.existingPsp" "defaultBackend.existingPsp" }}
- path: {{ . }}
  instead: remove it, and label the namespace for Pod Security Admission
{{- end }}
{{- range $name, $file := dict "certificate" "cert" "key" "key" }}
- path: controller.admissionWebhooks.{{ $name }}
  accepts: /usr/local/certificates/{{ $file }}
  instead: remove it, and name your Secret in controller.admissionWebhooks.existingSecret
{{- end }}
{{- $instead := "remove it. The chart makes the webhook's certificate without a Job" }}
{{- $restricted := dict
  "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "readOnlyRootFilesystem" true
  "capabilities" (dict "drop" (list "ALL")) "seccompProfile" (dict "type" "RuntimeDefault")
}}
{{- range $job, $name := dict "createSecretJob" "create" "patchWebhookJob" "patch" }}
- path: controller.admissionWebhooks.{{ $job }}
  accepts: {name: {{ $name }}, securityContext: {{ toJson $restricted }}}
  instead: {{ $instead }}
{{- end }}
- path: controller.admissionWebhooks.extraEnvs
  instead: {{ $instead }}
- path: controller.admissionWebhooks.patch
  accepts:
    enabled: "*"
    image:
      registry: registry.k8s.io
      image: ingress-nginx/kube-webhook-certgen
      tag: v1.6.9
      digest: sha256:01038e7de14b78d702d2849c3aad72fd25903c4765af63cf16aa3398f5d5f2dd
      pullPolicy: IfNotPresent
    nodeSelector: {kubernetes.io/os: linux}
    rbac: {create: true}
    serviceAccount: {create: true, automountServiceAccountToken: true}
  instead: {{ $instead }}
{{- end -}}

{{- /* (list PATH VALUE ACCEPTS): the paths within VALUE that are not accepted, each followed by a space. */ -}}
{{- define "lodesman.nginxOnly.refused" -}}
{{- $value := index . 1 -}}
{{- $accepts := last . -}}
{{- if kindIs "map" $value -}}
{{- range $key, $inner := $value -}}
{{- include "lodesman.nginxOnly.refused" (list (printf "%s.%s" (first $) $key) $inner (get (ternary $accepts dict (kindIs "map" $accepts)) $key)) -}}
{{- end -}}
{{- else if and (or $value (and (kindIs "bool" $value) $accepts)) (not (has (toJson $accepts) (list `"*"` (toJson $value)))) -}}
{{- printf "%s " (first .) -}}
{{- end -}}
{{- end -}}

{{- $refusals := list -}}
{{- range $rule := include "lodesman.nginxOnly.rules" . | fromYamlArray -}}
{{- $value := $.Values -}}
{{- range splitList "." $rule.path }}{{ $value = get ($value | default dict) . }}{{ end -}}
{{- range include "lodesman.nginxOnly.refused" (list $rule.path $value $rule.accepts) | splitList " " | compact -}}
{{- $refusals = append $refusals (printf "  %s: %s" . $rule.instead) -}}
{{- end -}}
{{- end -}}
{{- with $refusals -}}
{{- fail (printf "these values of ingress-nginx's chart have no meaning for Lodesman:\n%s" (join "\n" .)) -}}
{{- end -}}
