apiVersion: v2
name: postgres
description: One Postgres that knows nothing of Headroom
version: 0.1.0
