apiVersion: v1
kind: Config
current-context: testbed
contexts:
  - name: testbed
    context:
      cluster: testbed
      user: testbed
clusters:
  - name: testbed
    cluster:
      server: "@SERVER@"
      certificate-authority-data: "@AUTHORITY@"
users:
  - name: testbed
    user:
      client-certificate-data: "@CERTIFICATE@"
      client-key-data: "@KEY@"
