"""The layers of a policy: encoders, recurrent layers, the trunk and heads."""
