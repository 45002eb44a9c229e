"""Checks documents against OCSF's and ECS's own source files. Each yields the faults it finds."""

import datetime
import ipaddress
import json
import re

import yaml

OCSF_SCALARS = {"string_t": str, "integer_t": int, "long_t": int, "boolean_t": bool}
ECS_SCALARS = {"long": int, "float": (int, float), "boolean": bool, "object": dict}


class Ocsf:
    def __init__(self, folder):
        self.folder = folder
        dictionary = self.read("dictionary.json")
        self.dictionary = dictionary["attributes"]
        self.types = dictionary["types"]["attributes"]
        self.categories = self.read("categories.json")["attributes"]
        self.objects = self.read_all("objects")
        self.events = self.read_all("events")
        self.classes = {0: self.resolve(self.events, "base_event")}
        for name, event in self.events.items():
            if "uid" in event:
                resolved = self.resolve(self.events, name)
                category = self.categories[resolved["category"]]["uid"]
                self.classes[category * 1000 + event["uid"]] = resolved

    def read(self, name):
        return json.loads((self.folder / name).read_text())

    def read_all(self, name):
        parts = (self.read(file) for file in (self.folder / name).rglob("*.json"))
        return {part["name"]: part for part in parts}

    def resolve(self, family, name):
        """With all that it extends and includes. An attribute of a profile names that profile."""
        own = family[name]
        base = self.resolve(family, own["extends"]) if "extends" in own else {"attributes": {}}
        attributes = dict(base["attributes"])
        added = []
        for profile in map(self.read, own["attributes"].get("$include", [])):
            added += [
                (key, {**rule, "profile": profile["name"]})
                for key, rule in profile["attributes"].items()
            ]
        added += [item for item in own["attributes"].items() if item[0] != "$include"]
        for key, rule in added:
            before = attributes.get(key) or self.dictionary.get(key, {})
            enum = before.get("enum", {}) | rule.get("enum", {})
            attributes[key] = before | rule | {"enum": enum}
        return base | own | {"attributes": attributes}

    def faults(self, document):
        uid, activity = document["class_uid"], document["activity_id"]
        schema = self.classes[uid]
        category = self.categories.get(schema.get("category"), {"caption": "Uncategorized"})
        computed = {
            "class_uid": uid,
            "class_name": schema["caption"],
            "category_uid": uid // 1000,
            "category_name": category["caption"],
            "type_uid": uid * 100 + activity,
        }
        yield from (f"{key} is not {v}" for key, v in computed.items() if document.get(key) != v)
        if document["metadata"]["version"] != self.read("version.json")["version"]:
            yield "another version"
        attributes = {k: rule for k, rule in schema["attributes"].items() if k not in computed}
        rest = {key: value for key, value in document.items() if key not in computed}
        profiles = [None, *document["metadata"].get("profiles", [])]
        yield from self.object_faults(schema | {"attributes": attributes}, rest, profiles, "")

    def object_faults(self, schema, value, profiles, path):
        rules = {k: r for k, r in schema["attributes"].items() if r.get("profile") in profiles}
        for key, rule in rules.items():
            if rule.get("requirement") == "required" and key not in value:
                yield f"{path}{key} is missing"
        for constraint, keys in schema.get("constraints", {}).items():
            count = sum(key in value for key in keys)
            if not count or (constraint == "just_one" and count > 1):
                yield f"{path} needs {constraint} of {keys}"
        for key, member in value.items():
            rule = rules.get(key)
            if not rule or "@deprecated" in rule:
                yield f"{path}{key} is unknown or deprecated"
            elif rule.get("is_array", False) != isinstance(member, list):
                yield f"{path}{key} has the wrong shape"
            else:
                for item in member if rule.get("is_array") else [member]:
                    yield from self.value_faults(rule, item, profiles, path + key)
                caption = rule["enum"].get(str(member), {}).get("caption")
                if caption and member != 99 and value.get(rule.get("sibling"), caption) != caption:
                    yield f"{path}{rule['sibling']} is not {caption}"

    def value_faults(self, rule, value, profiles, path):
        name = rule["type"]
        if name in self.objects:
            if name != "object":
                schema = self.resolve(self.objects, name)
                yield from self.object_faults(schema, value, profiles, path + ".")
            return
        kind = self.types[name]
        base = kind.get("type", name)
        if type(value) is not OCSF_SCALARS[base] or (base == "integer_t" and abs(value) >= 2**31):
            yield f"{path} is no {name}"
        elif "regex" in kind and not re.search(kind["regex"], value):
            yield f"{path} does not look like {name}"
        if rule["enum"] and str(value) not in rule["enum"]:
            yield f"{path} cannot be {value}"


class Ecs:
    """The "cgwarden" object is ours, as ECS allows; every other field must be in its list."""

    def __init__(self, folder):
        text = (folder / "generated/ecs/ecs_flat.yml").read_text()
        self.fields = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self.version = (folder / "version").read_text().strip()

    def flatten(self, value, path=""):
        for key, member in value.items():
            if isinstance(member, dict) and path + key not in self.fields:
                yield from self.flatten(member, f"{path}{key}.")
            else:
                yield path + key, member

    def faults(self, document):
        flat = dict(self.flatten({k: v for k, v in document.items() if k != "cgwarden"}))
        if flat.get("ecs.version") != self.version or "@timestamp" not in flat:
            yield "a required field is missing"
        for name, value in flat.items():
            field = self.fields.get(name)
            if not field:
                yield f"{name} is unknown"
                continue
            if "array" in field["normalize"] and not isinstance(value, list):
                yield f"{name} is no array"
            for item in value if isinstance(value, list) else [value]:
                yield from (f"{name} {fault}" for fault in self.value_faults(field, item))
        expected = {
            kind
            for category in self.fields["event.category"]["allowed_values"]
            if category["name"] in flat["event.category"]
            for kind in category["expected_event_types"]
        }
        if not expected.issuperset(flat["event.type"]):
            yield f"{flat['event.type']} is not expected with {flat['event.category']}"

    @staticmethod
    def value_faults(field, value):
        parse = {"ip": ipaddress.ip_address, "date": datetime.datetime.fromisoformat}
        allowed = [entry["name"] for entry in field.get("allowed_values", [])]
        if not isinstance(value, ECS_SCALARS.get(field["type"], str)):
            yield f"is no {field['type']}"
        elif value not in (allowed or field.get("expected_values") or [value]):
            yield f"cannot be {value}"
        try:
            parse.get(field["type"], str)(value)
        except ValueError:
            yield f"is no {field['type']}"
