repo:
  namespace: canele
  api: v2.0
