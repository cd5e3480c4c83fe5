apiVersion: v2
name: wavesmith
description: A farm of Wavesmith shader compile nodes behind HAProxy
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
