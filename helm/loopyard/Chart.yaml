apiVersion: v2
name: loopyard
description: A benchmark execution cluster for coding agents.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
