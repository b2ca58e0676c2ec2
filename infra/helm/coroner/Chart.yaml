apiVersion: v2
name: coroner
description: An incident-response bot that says what broke, which commit did it, and how it knows.
version: 0.1.0
appVersion: 0.1.0
