apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [daemon.yaml, forwarder.yaml]
images:
  - name: dicewatch
    newTag: 0.1.0
configMapGenerator:
  - name: dicewatch
    literals:
      - DICEWATCH_BOOTSTRAP_SERVERS=kafka:9092
      - DICEWATCH_ROLLS_TOPIC=rolls
      - DICEWATCH_ALERTMANAGER_URL=http://alertmanager:9093
      - DICEWATCH_SECRETS_DIR=/etc/dicewatch/secrets
