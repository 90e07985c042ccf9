apiVersion: v2
name: queuesight
description: A read-only dashboard that says what Kueue and YuniKorn manage, and why each job waits
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [kueue, yunikorn, batch, queues, gpu]
