"""The gateway: HL7 and FHIR in, and CDS Hooks, webhooks, a JSON API and the ward page out."""
