apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  disable-access-log: "true"
