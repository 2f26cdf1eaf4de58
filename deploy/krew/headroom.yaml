# manifest.sh fills in the values between @ signs.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: headroom
spec:
  version: "@TAG@"
  homepage: "@HOMEPAGE@"
  shortDescription: Grow the volumes of stateful workloads
  description: |
    Lists StatefulSets and operator-managed clusters with the sizes of their
    volumes, grows a volume in every replica, and follows the resize to its end.
  caveats: |
    The plugin calls the Headroom service, which must be installed in Kubernetes.
    For completion, link kubectl_complete-headroom to kubectl-headroom on your PATH.
  platforms:
