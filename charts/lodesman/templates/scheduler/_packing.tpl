{{/*
The scheduler's configuration, with every profile set to pack. What a profile sets itself is kept,
but a scoring strategy that does not pack is refused.
*/}}
{{- define "lodesman.scheduler.packed" -}}
{{- $config := include "lodesman.scheduler.config" . | fromYaml -}}
{{- $profiles := $config.profiles | default (list dict) -}}
{{- range $profile := $profiles -}}
  {{- /* A sample of a large cluster may miss the nodes that are in use. */ -}}
  {{- if not (or (hasKey $profile "percentageOfNodesToScore") (hasKey $config "percentageOfNodesToScore")) -}}
    {{- $_ := set $profile "percentageOfNodesToScore" 100 -}}
  {{- end -}}

  {{- $plugins := $profile.plugins | default dict -}}
  {{- $score := $plugins.score | default dict -}}
  {{- $disabled := append ($score.disabled | default list) (dict "name" "NodeResourcesBalancedAllocation") -}}
  {{- $_ := set $profile "plugins" (set $plugins "score" (set $score "disabled" (uniq $disabled))) -}}

  {{- /* A list without default constraints leaves only those that pods have themselves. */ -}}
  {{- $preset := dict
    "NodeResourcesFit" (dict "scoringStrategy" (dict "type" "MostAllocated"))
    "PodTopologySpread" (dict "defaultingType" "List") -}}
  {{- $entries := $profile.pluginConfig | default list -}}
  {{- range $entry := $entries -}}
    {{- $name := toString $entry.name -}}
    {{- if hasKey $preset $name -}}
      {{- $args := merge ($entry.args | default dict) (get $preset $name) -}}
      {{- $type := dig "scoringStrategy" "type" "MostAllocated" $args -}}
      {{- if ne (toString $type) "MostAllocated" -}}
        {{- fail (printf "scheduler.packing needs the scoringStrategy MostAllocated, but profile %s has %v" ($profile.schedulerName | default "default-scheduler") $type) -}}
      {{- end -}}
      {{- $_ := set $entry "args" $args -}}
      {{- $_ := unset $preset $name -}}
    {{- end -}}
  {{- end -}}
  {{- range $name, $args := $preset -}}
    {{- $entries = append $entries (dict "name" $name "args" $args) -}}
  {{- end -}}
  {{- $_ := set $profile "pluginConfig" $entries -}}
{{- end -}}
{{- set $config "profiles" $profiles | toYaml -}}
{{- end -}}
