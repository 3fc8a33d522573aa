"""HL7 v2 and FHIR R4, read into messages of the arrival log."""
