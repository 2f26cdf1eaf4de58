apiVersion: v2
name: headroom
description: Grows the volumes of stateful workloads on Kubernetes, safely across crashes
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.28.0-0"
keywords: [storage, statefulset, persistentvolumeclaim, ebs]
