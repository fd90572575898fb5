{{- /* Refuses values that contradict each other, in plainer words than a schema has. */ -}}
{{- if include "lodesman.releases.enabled" . -}}
{{- if not .Values.controller.enabled -}}
{{- fail "releases.enabled needs controller.enabled: the proxies send a canary its share and measure it" -}}
{{- end -}}

{{- $scope := include "lodesman.controller.scope" . -}}
{{- if has $scope (list (include "lodesman.namespace" .) "kube-system") -}}
{{- fail (printf "releases.enabled needs another controller.scope.namespace than %s: pods in kube-system and in Lodesman's own namespace are never held" $scope) -}}
{{- end -}}

{{- include "lodesman.certificate.checks" (list "releases.webhook" .Values.releases.webhook) -}}
{{- end -}}
