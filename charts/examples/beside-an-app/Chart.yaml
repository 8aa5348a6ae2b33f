apiVersion: v2
name: beside-an-app
description: An app whose calls go through a Dubito in its own pod.
version: 0.1.0
dependencies:
  - {name: dubito, version: "*", repository: "file://../../dubito"}
