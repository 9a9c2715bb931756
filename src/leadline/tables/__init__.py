"""From any file or DataFrame to checked columns. Text is read as text, and cast only once its role is known."""
