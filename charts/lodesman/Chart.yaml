apiVersion: v2
name: lodesman
description: An ingress controller for canary and blue-green releases, and a scheduler
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [ingress, gateway-api, canary, blue-green, scheduler]
